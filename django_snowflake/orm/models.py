"""What a model gains when it has an ID field. Other models keep Django's own methods."""

from functools import partial
from typing import Any

from django.db import models

from .. import patches
from . import inheritance, paths, saving


def adopt(model: type[models.Model]) -> None:
    """Called as an ID field joins a model. AppConfig.ready() would be too late."""
    if model._meta.abstract or hasattr(model, "_has_id_field"):
        return
    patches.install("an ID field")
    model._has_id_field = True  # type: ignore[attr-defined]
    patches.extend_model(model, "_save_table", saving.save_table)
    patches.extend_model(model, "validate_unique", saving.validate_unique)


def prepare(sender: type[models.Model], **kwargs: object) -> None:
    """Receives class_prepared, for models that have their key from another."""
    if sender._meta.proxy:
        return
    if hasattr(sender, "_has_id_field") and (keys := inheritance.inherited_keys(sender)):
        patches.extend_model(sender, "__init__", inheritance.note_defaults)
        # The parent gets this one, so that a child's own save_base() runs before it.
        if not hasattr(sender, "_settles_parents"):
            parent: Any = keys[0][0].model
            parent._settles_parents = True
            patches.extend_model(parent, "save_base", inheritance.save_base)
    # A link whose target is not loaded yet may turn out to lead to an ID field.
    link = sender._meta.pk
    if isinstance(link, models.OneToOneField) and (
        paths.id_field(link) or paths.source_field(link) is None
    ):
        vars(link)["get_transform"] = partial(paths.get_transform, type(link).get_transform, link)


models.signals.class_prepared.connect(prepare)
