"""A convolution that tries other forms of itself, which CPU kernels are better at."""

from collections.abc import Callable

from torch import Tensor, nn

GROUP_FLOOR = 16  # channels; narrower groups leave the vector units idle

type Form = Callable[[FastConv2d, Tensor], Tensor | None]  # none where it would not be quicker


class FastConv2d(nn.Conv2d):
    """Has nn.Conv2d's parameters and results. Made only by `add_form`."""

    padding: tuple[int, int]
    forms: list[Form]
    rearranged: dict[object, Tensor]

    def forward(self, x: Tensor) -> Tensor:
        for form in self.forms if x.ndim == 4 else ():
            if (out := form(self, x)) is not None:
                return out
        return super().forward(x)

    def once(self, key: object, rearrange: Callable[[], Tensor]) -> Tensor:
        """Weights that need no gradient are taken to be final, and are rearranged only once."""
        if self.weight.requires_grad:
            return rearrange()
        if key not in self.rearranged:
            self.rearranged[key] = rearrange()
        return self.rearranged[key]


def add_form(network: nn.Module, form: Form, fits: Callable[[nn.Conv2d], bool]) -> nn.Module:
    for conv in network.modules():
        if not isinstance(conv, nn.Conv2d) or type(conv) not in (nn.Conv2d, FastConv2d):
            continue
        if conv.padding_mode == "zeros" and not isinstance(conv.padding, str) and fits(conv):
            conv.__class__ = FastConv2d
            vars(conv).setdefault("forms", []).append(form)
            vars(conv)["rearranged"] = {}
    return network


def is_dense(conv: nn.Conv2d) -> bool:
    return conv.groups == 1 and conv.dilation == (1, 1)
