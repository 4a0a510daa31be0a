"""Masking secrets and personal data. Every way in and out of the workbench uses one of these maskers.

| Text                       | Masker            | What it replaces                                                |
|----------------------------|-------------------|-----------------------------------------------------------------|
| What a person types        | `ModelKeyMasker`  | The models' own API keys                                        |
| An attached program's data | `mask_api_keys`   | The API keys that its requests carry                            |
| What tools return          | `Masker`          | The values of secret variables, and keys of a well-known shape  |
| Exports                    | `export_masker`   | Those, secrets known by the name before them, and personal data |
| Pinned tests               | `stand_in_masker` | The same, with well-formed stand-ins for the personal data      |

The last two are imported on first use, because compiling their patterns would delay the launch.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.util.redaction.labels import is_numbered_label, label_for, labels_in, literal_labels, split_at_labels
from workbench.util.redaction.maskers import Masker, ModelKeyMasker, mask_api_keys, model_key_labels

if TYPE_CHECKING:
    from workbench.util.redaction.exports import ExportMasker
    from workbench.util.redaction.stand_ins import StandInMasker

__all__ = [
    "Masker",
    "ModelKeyMasker",
    "export_masker",
    "is_numbered_label",
    "label_for",
    "labels_in",
    "literal_labels",
    "mask_api_keys",
    "model_key_labels",
    "split_at_labels",
    "stand_in_masker",
]


def export_masker(*environments: Mapping[str, str]) -> "ExportMasker":
    """Make a masker that gives each secret, address and number a numbered label."""
    from workbench.util.redaction.exports import ExportMasker

    return ExportMasker(*environments)


def stand_in_masker(*environments: Mapping[str, str], private: Any, public: Any) -> "StandInMasker":
    """Make a masker for the JSON value `private` and its parts. Personal data that is also in `public` stays."""
    from workbench.util.redaction.stand_ins import StandInMasker

    return StandInMasker(*environments, private=private, public=public)
