"""Prints the resident megabytes after 1,000 and 10,000 steps that have syncs, fallbacks and changing shapes."""

import resource
import sys
from pathlib import Path

import torch

device = sys.argv[1]
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())
for step in range(1, 10_001):
    optimizer.zero_grad()
    loss = model(torch.randn(1 + step % 200, 8).to(device)).square().mean()
    loss.backward()
    optimizer.step()
    loss.lgamma().item()
    if step in (1_000, 10_000):
        print(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6, end=" ")
