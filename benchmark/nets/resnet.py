"""ResNet (He et al., 2016) with one attention slot, after the branch and before the addition."""

from torch import Tensor, nn

from benchmark.messages.errors import BenchError, look_up
from benchmark.nets.attention import Attention
from benchmark.nets.layers import BRANCH_GAIN, conv_norm

# depth: (blocks per stage, bottleneck or not)
DEPTHS = {18: ((2, 2, 2, 2), False), 34: ((3, 4, 6, 3), False), 50: ((3, 4, 6, 3), True)}
# name: (kernel, stride, max-pool or not)
STEMS = {"imagenet": (7, 2, True), "compact": (3, 2, False), "cifar": (3, 1, False)}


class Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, stride: int, bottleneck: bool, attention: Attention
    ) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            self.branch = nn.Sequential(
                conv_norm(inputs, width, 1),
                nn.ReLU(inplace=True),
                conv_norm(width, width, 3, stride=stride),
                nn.ReLU(inplace=True),
                conv_norm(width, self.outputs, 1, gain=BRANCH_GAIN),
            )
        else:
            self.branch = nn.Sequential(
                conv_norm(inputs, width, 3, stride=stride),
                nn.ReLU(inplace=True),
                conv_norm(width, width, 3, gain=BRANCH_GAIN),
            )
        self.attention = attention(self.outputs)
        same_shape = stride == 1 and inputs == self.outputs
        self.shortcut = (
            nn.Identity() if same_shape else conv_norm(inputs, self.outputs, 1, stride=stride)
        )
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self.attention(self.branch(x)) + self.shortcut(x))


class ResNet(nn.Module):
    def __init__(
        self,
        depth: int,
        attention: Attention = nn.Identity,
        *,
        width: int = 64,
        stem: str = "imagenet",
        classes: int = 10,
        channels: int = 3,
    ) -> None:
        super().__init__()
        if not isinstance(width, int) or not 4 <= width <= 1024 or width % 4:
            raise BenchError(f"width must be a multiple of 4 from 4 to 1024, not {width!r}.")
        counts, bottleneck = DEPTHS[depth]
        kernel, stem_stride, pooled = look_up("stem", stem, STEMS)
        self.stem = nn.Sequential(
            conv_norm(channels, width, kernel, stride=stem_stride),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1) if pooled else nn.Identity(),
        )
        self.blocks = nn.Sequential()
        inputs = width
        for stage, count in enumerate(counts):
            for index in range(count):
                stride = 2 if stage and not index else 1
                block = Block(inputs, width << stage, stride, bottleneck, attention)
                self.blocks.append(block)
                inputs = block.outputs
        self.head = nn.Linear(inputs, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(x)).mean((2, 3)))
