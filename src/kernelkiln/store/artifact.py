"""One input of a build, named by its content and by the role of the place that serves it."""

from typing import Annotated, Literal

from pydantic import Field

from kernelkiln.common.schema import Model

Role = Literal["pypi", "torch", "amd", "conda", "registry", "url", "git", "local"]


class Artifact(Model):
    name: str
    version: str = ""
    file: Annotated[str, Field(pattern=r"^[^/\x00.][^/\x00]*$")]
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int
    role: Role
    # The torch channel, the conda platform, the image repository, or a source's own address.
    at: str = ""

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")
