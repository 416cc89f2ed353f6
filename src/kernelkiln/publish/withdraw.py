"""Takes a published build back. Its files stay, for those who have pinned them."""

from pathlib import Path
from typing import Any

from kernelkiln.common import console, data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, suggest
from kernelkiln.config.matrix.cell import host_arch
from kernelkiln.inputs.remotes.registry import users_repository
from kernelkiln.inputs.store.store import Store
from kernelkiln.publish import images, tags
from kernelkiln.publish.catalog import read_catalog
from kernelkiln.publish.places import Place, users_place, writing
from kernelkiln.publish.succession import current_of
from kernelkiln.publish.wheelhouse import open_wheelhouse


def withdraw(
    slug: str, name: str, reason: str, wheelhouse: Path | None, registry: str | None
) -> dict[str, Any]:
    """With no reason, undo a withdrawal."""
    place = wheelhouse or (None if registry else Path("wheelhouse"))
    target = users_place(registry) if registry else None
    result: dict[str, Any] = {"build": name, "withdrawn": reason or None}
    arch, store = host_arch(), Store(Cache.from_environment())
    if place:
        builds = {b.name: b for b in read_catalog(place).builds if b.slug == slug}
        if not (build := builds.get(name)):
            raise InputError(
                f"--build: {data.shown(place)} has no build '{name}' of {slug}.",
                suggest(name, builds),
            )
        with store.cache.in_use(), open_wheelhouse(place, store, None) as house:
            current = house.withdraw(build, reason)
            house.commit(sweep=False)
        result["wheelhouse"] = {"folder": str(place), "current": current and current.name}
        if reason and current and (shared := sorted({*build.wheels} & {*current.wheels})):
            console.warn(
                f"{', '.join(shared)} is not yanked, since build {current.name} has it too. If "
                "the fault is there, withdraw that build as well."
            )
        arch = build.cell["arch"]
        target = target or (users_repository(build.image.repository) if build.image else None)
    if target:
        tag = tags.moving_tag(slug, arch)
        names = [image.name for image in tags.history_in(target.manifest(tag)[1])]
        problem = f"{target.name}:{tag} does not list the build '{name}'."
        if name in names:
            result["registry"] = _in_registry(target, tag, name, reason)
        elif place:
            console.say(f"{problem} It is left as it is.")
        else:
            raise InputError(f"--build: {problem}", suggest(name, names))
    return result


def _in_registry(target: Place, tag: str, name: str, reason: str) -> dict[str, Any]:
    with writing(target):
        history = [
            image.model_copy(update={"withdrawn": reason}) if image.name == name else image
            for image in tags.history_in(target.manifest(tag)[1])
        ]
        images.move_tag(target, tag, history)
    image = current_of(history)
    return {"tag": f"{target.name}:{tag}", "current": image and image.name}
