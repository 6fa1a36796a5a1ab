"""A GPU's carve-out is read from made-up files of amdgpu, in a mount namespace."""

import subprocess

import pytest

UNSHARE = ["unshare", "--map-root-user", "--mount"]
CARDS = {"card0": (0x1002, 0x744C, 24 << 30), "card1": (0x1002, 0x1586, 96 << 30), "card2": (0x8086, 0x7D55, None)}


def test_each_gpu_has_its_own_dedicated_memory(build, tmp_path):
    if subprocess.run([*UNSHARE, "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    for card, (vendor, device, size) in CARDS.items():
        folder = tmp_path / "drm" / card / "device"
        folder.mkdir(parents=True)
        (folder / "vendor").write_text(f"{vendor:#06x}\n")
        (folder / "device").write_text(f"{device:#06x}\n")
        if size:
            (folder / "mem_info_vram_total").write_text(f"{size}\n")
    (tmp_path / "drm/version").write_text("drm 1.1.0 20060810\n")
    command = [*UNSHARE, "sh", "-ec", 'mount --bind . /sys/class; exec "$@"', "sh", build / "bin/base_child", "video"]
    for vendor, device, size in [*CARDS.values(), (0x10DE, 0x1586, None)]:
        assert int(subprocess.check_output([*command, str(vendor), str(device)], cwd=tmp_path)) == (size or 0)
