"""RADV, Mesa's driver for AMD's GPUs, over Mesa's stand-in for the kernel's. It compiles, and computes nothing."""

import shutil
import subprocess
import tempfile
from pathlib import Path

ARCHIVE = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"
PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim"]
RUNTIME = {"libc6", "libgcc-s1", "libstdc++6"}  # the program has its own


def unpack(folder):
    """Unpacks Debian's packages and all that they need. It installs nothing, so it needs no privileges."""
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        for name in ["lists", "archives"]:
            (work / name / "partial").mkdir(parents=True)
        (work / "status").touch()
        (work / "sources.list").write_text(f"deb {ARCHIVE} bookworm main\ndeb {ARCHIVE} bookworm-backports main\n")
        options = {
            "Dir::Etc::SourceList": work / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State": work,
            "Dir::State::Status": work / "status",
            "Dir::Cache": work,
            "Debug::NoLocking": 1,
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        subprocess.run([*apt, "update"], check=True)
        fetch = ["install", "--download-only", "--no-install-recommends", "--target-release=bookworm-backports"]
        subprocess.run([*apt, *fetch, *PACKAGES], check=True)
        for package in (work / "archives").glob("*.deb"):
            if package.name.split("_")[0] not in RUNTIME:
                subprocess.run(["dpkg", "--extract", package, work / "root"], check=True)
        shutil.move(work / "root", folder)


def variables(folder, chip):
    """Under these, a program finds only that chip, such as navi31, and prints each shader's code and statistics."""
    if not folder.exists():
        unpack(folder)
    libraries = folder / "usr/lib/x86_64-linux-gnu"
    return {
        "LD_LIBRARY_PATH": f"{libraries}:{folder / 'lib/x86_64-linux-gnu'}",
        "LD_PRELOAD": str(libraries / "libamdgpu_noop_drm_shim.so"),
        "VK_DRIVER_FILES": str(next(folder.glob("usr/share/vulkan/icd.d/radeon_icd*.json"))),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
        "AMDGPU_GPU_ID": chip,
        "RADV_DEBUG": "shaderstats,cs,asm,nocache",
    }
