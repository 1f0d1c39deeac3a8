"""Where the trained files are: those that ship, or the folder that WASN_SPP_MODELS names."""

import hashlib
import os
from pathlib import Path

FOLDER_VARIABLE = "WASN_SPP_MODELS"
CODEBOOKS, SCOUT, REFEREE, DECISION = "codebooks.npz", "scout.onnx", "referee.onnx", "decision.onnx"


def path(name: str) -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(__file__).with_name("models")) / name


def model_hash() -> str:
    """Devices mix their evidence only when this is the same."""
    digest = hashlib.sha256()
    for name in CODEBOOKS, SCOUT, REFEREE, DECISION:
        digest.update(path(name).read_bytes())
    return digest.hexdigest()[:16]
