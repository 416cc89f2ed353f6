"""A shared folder in place of a registry."""

import json
import os
import stat

import pytest
from support.registry import sif, with_image
from support.wheelhouse import made_up_cell, sha256

from kernelkiln.cli import main

CELL = "rocm=6.3, target=gfx90a"
FIRST, SECOND = sif(b"first"), sif(b"second")


def publish(image, *more, status=0, folder="./images"):
    with_image(made_up_cell(sha256(image)), image)
    assert main(["publish", "--registry", folder, *more]) == status


def pulled(here, *more, folder="./images"):
    assert main(["pull", CELL, "--registry", folder, "--output", "mine.sif", *more]) == 0
    return (here / "mine.sif").read_bytes()


def test_an_image_is_pulled_by_either_tag_and_can_be_withdrawn(here, capsys):
    publish(FIRST, "--json")
    fixed = json.loads(capsys.readouterr().out)["published"][0]["image"]["fixed_tag"]
    publish(SECOND)
    assert "module use " in capsys.readouterr().out
    assert (pulled(here), pulled(here, "--tag", fixed)) == (SECOND, FIRST)
    words = ["withdraw", CELL, "--registry=./images", "--build", sha256(SECOND)[:12]]
    assert main([*words, "--reason", "wrong"]) == 0
    (here / "images").rename(here / "moved")
    assert pulled(here, folder=str(here / "moved")) == FIRST
    assert [path for path in (here / "moved").rglob("*") if not path.exists()] == []


def test_a_damaged_image_is_not_pulled_and_publishing_mends_it(here):
    publish(FIRST)
    (here / "images/blobs" / sha256(FIRST)).write_bytes(sif(b"other"))
    assert main(["pull", CELL, "--registry=./images", "--output=mine.sif"]) == 1
    assert not (here / "mine.sif").exists()
    publish(FIRST)
    assert pulled(here) == FIRST


def test_colleagues_can_read_and_publish_whatever_the_umask(here):
    (here / "project").mkdir()
    (here / "project").chmod(0o2770)
    before = os.umask(0o077)
    try:
        publish(FIRST, folder="./project/images")
    finally:
        os.umask(before)
    for path in (here / "project").rglob("*"):
        wanted = stat.S_IRWXG if path.is_dir() else stat.S_IRGRP
        assert path.stat().st_mode & (wanted | stat.S_IRWXO) == wanted, path


def test_a_wheelhouse_does_not_learn_the_folders_path(here):
    publish(FIRST, "--wheelhouse=house", "--url=https://wheels.example")
    files = (path for path in (here / "house").rglob("*") if path.is_file())
    assert [path for path in files if b"/images" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "words"), [("./mine", "other files in it"), ("mine/", "Write ./mine/ or docker.io")]
)
def test_a_folder_that_may_not_be_meant_is_left_alone(here, capsys, name, words):
    (here / "mine").mkdir()
    (here / "mine/notes").touch()
    publish(FIRST, folder=name, status=2)
    assert words in capsys.readouterr().err
    assert os.listdir(here / "mine") == ["notes"]


def test_pulling_from_a_wrong_folder_says_so(here, capsys):
    assert main(["pull", CELL, "--registry=./nothing"]) == 2
    assert "Nothing was published there" in capsys.readouterr().err
