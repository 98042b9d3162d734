"""What the programs share: a network whose step keeps a GPU busy."""

WIDTH = 4096


class Learner:
    def __init__(self):
        import torch  # The programs that use JAX must not have it loaded.

        layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)]
        self.net = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=1e-4)
        self.batch = torch.randn(1024, WIDTH, device="cuda")
        self.net(self.batch).sum().backward()

    def step(self):
        """Returns the loss, which the GPU may not have begun to compute."""
        loss = self.net(self.batch).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()
