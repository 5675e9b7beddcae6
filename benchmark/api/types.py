"""The types in the API's signatures. An alias is evaluated on use, so none imports its library."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    import pandas as pd
    import torch
    from torch import nn

    from benchmark.datasets import own
    from benchmark.zoo import cards

type Place = str | Path | None
type Names = str | Sequence[str]
type Sides = int | str | Sequence[int] | None  # one side, or the height and the width
type Tensor = torch.Tensor
type TestSet = Place | Any  # or (images, labels), a torch Dataset or a DataLoader
type Module = nn.Module
type Models = Names | Module | Mapping[str, Module]
type DataFrame = pd.DataFrame
type Card = cards.Card
type OwnDataset = own.OwnDataset
type Grouping = Literal["model", "family"]


class Reading(TypedDict, total=False):
    """How a test set of your own is read: the options of `add_dataset`."""

    name: str
    like: str
    classes: str | Path
    resize: Sides
    crop: Sides
    interpolation: str
    channels: int
