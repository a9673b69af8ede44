"""Prints the CPU seconds of one unit of work for each line on stdin. Arguments: device, and `resnet` or `tiny`."""

import sys
import time
from collections.abc import Callable

import torch


def resnet(device: str) -> Callable[[], int]:
    import torchvision

    model = torchvision.models.resnet50().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    images, labels = torch.randn(4, 3, 224, 224), torch.arange(4)

    def step() -> int:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()
        return 1

    return step


def tiny(device: str) -> Callable[[], int]:
    a, b = torch.ones(4, device=device), torch.ones(4, device=device)

    def add() -> int:
        for _ in range(10_000):
            torch.add(a, b)
        return 10_000

    return add


work = {"resnet": resnet, "tiny": tiny}[sys.argv[2]](sys.argv[1])
for _ in sys.stdin:
    start = time.process_time()
    units = work()
    print((time.process_time() - start) / units, flush=True)
