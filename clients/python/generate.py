"""Writes the stubs for proto/remit into ./remit, beside this file."""

import subprocess
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
proto = here.parents[1] / "proto"
outputs = [f"--{kind}_out={here}" for kind in ("python", "pyi", "grpc_python")]
sources = sorted(proto.glob("remit/v1/*.proto"))
subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{proto}", *outputs, *sources], check=True)
