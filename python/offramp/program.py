"""Finds the native `offramp` program that was installed with this package."""

from __future__ import annotations

import os
import shutil
import sysconfig


def find_program() -> str:
    parent = os.path.dirname(os.path.dirname(__file__))
    # PREFIX/lib/python3.X/site-packages, or else the folder of `pip install --target`.
    prefix = os.path.normpath(f"{parent}/../../..") if parent.endswith(("/site-packages", "/dist-packages")) else parent
    folders = (os.path.join(prefix, "bin"), sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath))
    return shutil.which("offramp", path=os.pathsep.join(folders)) or "offramp"
