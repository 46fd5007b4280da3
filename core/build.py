"""Compile the core, once for each instruction set.

    python core/build.py           rebuild it in this checkout
    python core/build.py wheels    build a wheel for every platform, in dist/

The compiler is Zig's Clang, from the package ziglang, which needs nothing else and can build for
any platform. If CXX is set, that compiler is used in its place. CXXFLAGS and LDFLAGS are added.
"""

import argparse
import os
import platform
import runpy
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
PACKAGE = SOURCES.parent / "src" / "logitry" / "core"
VARIANTS = runpy.run_path(str(PACKAGE / "variants.py"))

# The tag of each wheel, and Zig's name for its platform.
TARGETS = {
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
}
# Contraction fuses a multiplication with an addition. Nothing else may alter the arithmetic.
FLAGS = (
    "-std=c++17 -O2 -ffp-contract=fast -fno-math-errno -fno-exceptions -fno-rtti "
    "-fvisibility=hidden -fPIC -shared -Wall -Wextra"
)


def own_tag() -> str:
    """Return the tag of a wheel for this interpreter."""
    if sys.platform == "darwin":  # Python itself may be built for two processors.
        return f"macosx_11_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


def build(folder: Path, tag: str, cache: Path) -> list[Path]:
    """Write the libraries for a wheel with this tag into a folder, and return them."""
    if os.environ.get("CXX"):
        compiler = shlex.split(os.environ["CXX"])
    else:
        # Without an explicit baseline, a native build would need this very processor.
        target = ["-target", TARGETS.get(tag, "native"), "-mcpu=baseline"]
        compiler = [sys.executable, "-m", "ziglang", "c++", *target, "-nostdlib++", "-s"]
    command = [
        *compiler,
        *FLAGS.split(),
        f"-DLOGITRY_DIGEST={VARIANTS['source_digest'](SOURCES)}",
        *map(str, sorted(SOURCES.glob("*.cpp"))),
        *shlex.split(f"{os.environ.get('CXXFLAGS', '')} {os.environ.get('LDFLAGS', '')}"),
    ]
    environment = os.environ | dict.fromkeys(
        ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(cache)
    )

    def compile_for(name: str) -> Path:
        # A process that has the old library open keeps it, since the new one is moved into place.
        fresh = cache / VARIANTS["library_name"](name, tag.startswith("win"))
        flags = VARIANTS["INSTRUCTION_SETS"][name].split()
        subprocess.run([*command, *flags, "-o", str(fresh)], env=environment, check=True)
        return fresh.replace(folder / fresh.name)

    cache.mkdir(parents=True, exist_ok=True)
    names = VARIANTS["INSTRUCTION_SETS"] if tag.endswith(("x86_64", "amd64")) else ["baseline"]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_for, names))


def build_in_place() -> None:
    build(PACKAGE, own_tag(), SOURCES.parent / "build" / "core")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command")
    wheels = commands.add_parser("wheels")
    wheels.add_argument("--only", choices=TARGETS, help="build this wheel alone")
    arguments = parser.parse_args()
    if not arguments.command:
        return build_in_place()
    if os.environ.get("CXX"):
        parser.error("CXX names a compiler for one platform. Unset it to build wheels with Zig.")
    for tag in [arguments.only] if arguments.only else TARGETS:
        command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
        environment = os.environ | {"LOGITRY_WHEEL_TAG": tag}
        subprocess.run(command, env=environment, cwd=SOURCES.parent, check=True)
    return None


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("The build failed, for the reason above.")
