"""Lightning in mixed precision, with loader workers, pinned memory and its usual loggers."""

import datetime

import lightning.pytorch as pl
import torch
from common import WIDTH
from held_out.common import SECONDS


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(8)))

    def training_step(self, batch, _):
        loss = self.net(batch.repeat(256, 1)).square().mean()
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-5)


trainer = pl.Trainer(
    max_time=datetime.timedelta(seconds=SECONDS),
    precision="bf16-mixed",
    logger=[pl.loggers.TensorBoardLogger("logs"), pl.loggers.CSVLogger("logs")],
    enable_checkpointing=False,
)
data = torch.randn(WIDTH).expand(100_000, WIDTH)
trainer.fit(Model(), torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True))
