"""Small audio networks, written as their authors would write them in torch."""

import torch
from torch import nn
from torch.nn import functional


class TasNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Conv1d(1, 6, 8, stride=4), nn.ConvTranspose1d(6, 1, 8, stride=4)
        self.block, self.masks = nn.Conv1d(6, 6, 3, dilation=2, padding=4, groups=6), nn.Conv1d(6, 12, 1)

    def forward(self, x):
        rows, samples = x.shape
        frames = self.encoder(functional.pad(x, (4, 4 + (4 - samples % 4) % 4)).unsqueeze(1)).relu()
        counts = torch.arange(6, 6 * (frames.shape[2] + 1), 6, dtype=x.dtype)
        centred = frames - (frames.sum(1).cumsum(1) / counts).unsqueeze(1).expand_as(frames)
        masks = self.masks(self.block(centred)[:, :, :-4]).sigmoid().view(rows, 2, 6, -1)
        voices = self.decoder((masks * frames.unsqueeze(1)).view(rows * 2, 6, -1))
        return (voices.view(rows, 2, -1)[:, :, 4 : samples + 4],)


class Crn(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Conv2d(1, 6, (2, 3), (1, 2), (1, 0)), nn.ConvTranspose2d(12, 1, (2, 3), (1, 2))
        self.across = nn.GRU(6, 3, batch_first=True, bidirectional=True)
        self.along = nn.LSTM(24, 24, 2, batch_first=True)

    def forward(self, x):
        skip = functional.elu(self.encoder(x.unsqueeze(1))[:, :, :-1])
        rows, channels, steps, bins = skip.shape
        y, _ = self.across(skip.permute(0, 2, 3, 1).reshape(rows * steps, bins, channels))
        y, (last, _) = self.along(y.reshape(rows, steps, -1))
        y = y.reshape(rows, steps, bins, channels).permute(0, 3, 1, 2)
        return self.decoder(torch.cat([y, skip], 1))[:, 0, :-1], last


class DeepFilter(nn.Module):
    """Filters the low bins of a spectrum over the frames around each, and writes them back in place."""

    def __init__(self):
        super().__init__()
        self.taps, self.frames = nn.Linear(9, 6 * 4), nn.Linear(9 * 4, 2)

    def forward(self, x):
        rows, steps, _ = x.shape
        around = functional.unfold(functional.pad(x[:, None, :, :4], (0, 0, 7, 3)), (6, 1), dilation=(2, 1))
        around = around.view(rows, 6, steps, 4).transpose(1, 2)
        y = x.clone()
        y[..., :4] = (around * self.taps(x).view(rows, steps, 6, 4)).sum(2)
        y[:, :, -1] = 0
        strided = functional.unfold(y[:, None], (4, 9), stride=(3, 1))
        return y, self.frames(strided.transpose(1, 2))
