"""Writes the text that plugin/operators/generated/description.h defines."""

import torch

from torch_keel._compile.sizes import Expression, Size, as_expression


class Description:
    def __init__(self) -> None:
        self._words: list[str] = []
        self.sizes: dict[Expression, Size | Expression] = {}
        """The dynamic ones that it names, in order, as they were given."""

    def add(self, label: str, *values: torch.dtype | Size | Expression) -> None:
        self._words += [f"{label}:", *map(self._word, values)]

    def text(self) -> str:
        return " ".join(self._words)

    def _word(self, value: torch.dtype | Size | Expression) -> str:
        if isinstance(value, torch.dtype):
            return str(value).removeprefix("torch.")
        if isinstance(size := as_expression(value), int):
            return str(size)
        self.sizes.setdefault(size, value)
        return f"${list(self.sizes).index(size)}"
