"""Models that are made up from the setting SEED."""

from random import Random

from django.conf import settings
from django.db import models
from django.db.models import F, Q

chance = Random(settings.SEED)
NAMES = [f"M{number}" for number in range(chance.randint(2, 5))]


def odd(plain):
    """The name as it is, one that needs quotes, or one of the greatest length."""
    return chance.choice([plain, plain, f"{plain} Ü-x", f"{plain}_".ljust(63, "z")])


def make(name, earlier):
    low, body, indexes, constraints = name.lower(), {"__module__": __name__}, [], []
    parent = chance.choice(earlier) if earlier and chance.random() < 0.25 else models.Model
    body[number := f"{low}_number"] = models.IntegerField(default=0)
    for link in (f"{low}_link{n}" for n in range(chance.randint(0, 3))):
        body[link] = chance.choice([models.ForeignKey, models.ForeignKey, models.OneToOneField])(
            chance.choice(NAMES),  # Itself, an earlier one, or a later one, which makes a cycle.
            models.CASCADE,
            null=True,
            related_name="+",
            db_column=odd(link),
            db_constraint=chance.random() < 0.8,
        )
        indexes += chance.sample(
            [
                models.Index(fields=[number, f"-{link}"], name=f"{link}_Pair"),
                models.Index(fields=[number], condition=Q((f"{link}__gt", 2)), name=f"{link}_part"),
                models.Index(F(link) + F(number), name=f"{link}_sum"),
                models.Index(fields=[number], include=[link], name=f"{link}_covers"),
            ],
            chance.randint(0, 2),
        )
        constraints += chance.sample(
            [
                models.CheckConstraint(condition=Q((f"{link}__gte", 1)), name=odd(f"{link}_check")),
                models.UniqueConstraint(fields=[link, number], name=odd(f"{link}_unique")),
                models.UniqueConstraint(
                    fields=[link], condition=Q((number, 3)), name=odd(f"{link}_once")
                ),
            ],
            chance.randint(0, 2),
        )
        if chance.random() < 0.02:
            deferred = {"deferrable": models.Deferrable.DEFERRED, "name": f"{link}_deferred"}
            constraints.append(models.UniqueConstraint(fields=[number, link], **deferred))
    if chance.random() < 0.4:
        body[f"{low}_many"] = models.ManyToManyField(
            chance.choice(NAMES), related_name="+", db_table=odd(f"{low}_many_table")[:50]
        )
    options = {"db_table": odd(f"{low}_table"), "indexes": indexes, "constraints": constraints}
    return type(name, (parent,), body | {"Meta": type("Meta", (), options)})


MODELS = []
for name in NAMES:
    MODELS.append(make(name, MODELS))
