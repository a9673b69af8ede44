"""Teach a small CNN to tell horizontal bars from vertical ones. Written for a GPU, like most training code."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def bars(count: int) -> TensorDataset:
    images = 0.3 * torch.randn(count, 1, 16, 16)
    labels = torch.randint(2, (count,))
    for image, label, position in zip(images, labels, torch.randint(16, (count,))):
        image.select(1 + int(label), int(position)).add_(1)
    return TensorDataset(images, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--checkpoint", default="shapes.pt")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = nn.Sequential(
        nn.Conv2d(1, 8, 5, padding=2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2)
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    loader = DataLoader(bars(512), batch_size=32, shuffle=True)
    test_images, test_labels = bars(256).tensors

    for epoch in range(1, args.epochs + 1):
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(test_images.cuda()).argmax(1).cpu() == test_labels).float().mean()
        print(f"epoch {epoch} on {loss.device}: loss {loss.item():.3f}, accuracy {accuracy:.0%}")

    torch.cuda.synchronize()
    torch.save(model.state_dict(), args.checkpoint)


if __name__ == "__main__":
    main()
