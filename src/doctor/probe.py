"""Run as `python -c` by `offramp doctor`, with the vendor's package, module and distribution as arguments.

It prints each fact when it has it, so that a crash in a vendor's library loses only what comes after.
TensorFlow 1.15 needs Python 3.7, so this must run there.
"""

import importlib
import importlib.util
import os
import sys


def tell(key: str, value: object) -> None:
    print("\nofframp-probe", key, " ".join(str(value).split()), flush=True)


def folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return next(iter(spec.submodule_search_locations or [spec.origin or ""]), "") if spec else ""


def version_of(distribution: str) -> str:
    try:
        return str(importlib.import_module("importlib.metadata").version(distribution))
    except ImportError:
        return ""


def probe_torch(package: str, module: str, distribution: str) -> None:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    tell("vendor_version", version_of(distribution))
    torch = importlib.import_module("torch")
    tell("torch_version", torch.__version__)
    tell("cuda", getattr(getattr(torch, "version", None), "cuda", None) or "")
    if folder_of(package):
        vendor = importlib.import_module(module)
        tell("vendor_version", version_of(distribution) or getattr(vendor, "__version__", ""))
        tell("vendor_imports", "yes")


def main() -> None:
    task, *names = sys.argv[1:]
    sys.path = [entry for entry in sys.path if entry]
    tell("python", sys.version.split()[0])
    try:
        if task == "find":
            for name in names:
                tell(name, folder_of(name))
        elif task == "torch":
            probe_torch(*names)
        else:
            tell("tensorflow_version", importlib.import_module("tensorflow").__version__)
    except Exception as error:
        tell("error", f"{type(error).__name__}: {error}")


main()
