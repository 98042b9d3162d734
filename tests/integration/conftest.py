import pytest


@pytest.fixture(params=["torch.utils.tensorboard", "tensorboardX"])
def library(request):
    """Each of the two libraries that have a SummaryWriter."""
    return pytest.importorskip(request.param)
