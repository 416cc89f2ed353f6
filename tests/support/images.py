"""Image folders that hold only what `kiln job` reads."""


def labelled_image(folder, toolkit="rocm 6.4", target="gfx90a", glibc="2.39", cell="a=b"):
    (folder / ".singularity.d").mkdir(parents=True)
    labels = {"toolkit": toolkit, "target": target, "glibc": glibc, "cell": cell}
    lines = "".join(f"    org.kernelkiln.{name} {value}\n" for name, value in labels.items())
    (folder / ".singularity.d/Singularity").write_text(f"%labels\n{lines}")
    return folder
