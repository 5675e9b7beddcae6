
from torch import nn

class Net(nn.Module):
    def __init__(self, hidden=16, classes=10):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, hidden, 3, 2, 1), nn.BatchNorm2d(hidden), nn.ReLU(), nn.Flatten()
        )
        self.head = nn.Linear(16 * hidden, classes)

    def forward(self, x):
        return self.head(self.features(x))
