"""SASRec (Kang and McAuley 2018), trained with cross-entropy over the whole catalog.

The hyperparameters are those of Klenitskiy and Vasilev 2023 for MovieLens-1M.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK_COUNT = 2
WIDTH = 64
MAX_LENGTH = 200
DROPOUT = 0.1
BATCH_SIZE = 128
LEARNING_RATE = 0.001
PADDING_TARGET = -1


# Without PyTorch installed, mypy types nn.Module as Any, and strict mode rejects subclasses of Any.
class AttentionBlock(nn.Module):  # type: ignore[misc, unused-ignore]
    """Single-head causal self-attention and a feed-forward layer, each with pre-normalization."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.input_projection = nn.Linear(WIDTH, 3 * WIDTH)
        self.output_projection = nn.Linear(WIDTH, WIDTH)
        self.feed_forward_norm = nn.LayerNorm(WIDTH)
        self.hidden_layer = nn.Linear(WIDTH, WIDTH)
        self.output_layer = nn.Linear(WIDTH, WIDTH)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        """Transforms `states` (batch x length x WIDTH). `last_only` computes only the last position."""
        # PyTorch's fused CPU attention kernel requires a head dimension.
        queries, keys, values = self.input_projection(self.attention_norm(states))[:, None].chunk(3, dim=-1)
        if last_only:
            states, queries = states[:, -1:], queries[:, :, -1:]
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, dropout_p=DROPOUT if self.training else 0.0, is_causal=not last_only
        )
        states = states + self.output_projection(attended[:, 0])
        hidden = apply_dropout(self.hidden_layer(self.feed_forward_norm(states)).relu(), self.training)
        return states + apply_dropout(self.output_layer(hidden), self.training)


class SASRec(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, item_count: int) -> None:
        super().__init__()
        self.item_embeddings = nn.Parameter(0.02 * torch.randn(item_count, WIDTH))
        self.position_embeddings = nn.Parameter(0.02 * torch.randn(MAX_LENGTH, WIDTH))
        self.blocks = nn.ModuleList(AttentionBlock() for _ in range(BLOCK_COUNT))
        self.output_norm = nn.LayerNorm(WIDTH)

    def forward(self, items: Tensor, last_only: bool = False) -> Tensor:
        """Encodes `items` (batch x length). The causal mask makes right padding harmless."""
        states = functional.embedding(items, self.item_embeddings) * WIDTH**0.5
        states = apply_dropout(states + self.position_embeddings[: items.shape[1]], self.training)
        for block_number, block in enumerate(self.blocks, 1):
            states = block(states, last_only and block_number == BLOCK_COUNT)
        states = self.output_norm(states)
        return states


def apply_dropout(states: Tensor, is_training: bool) -> Tensor:
    return functional.dropout(states, DROPOUT) if is_training else states


def train_epoch(model: SASRec, optimizer: torch.optim.Optimizer, sequences: list[np.ndarray]) -> float:
    """Trains on the last MAX_LENGTH targets of each sequence, and returns the mean batch loss."""
    model.train()
    windows = [torch.from_numpy(sequence[-MAX_LENGTH - 1 :]) for sequence in sequences if len(sequence) > 1]
    losses = []
    for indices in torch.randperm(len(windows)).split(BATCH_SIZE):
        batch = nn.utils.rnn.pad_sequence(
            [windows[index] for index in indices.tolist()], batch_first=True, padding_value=PADDING_TARGET
        ).to(model.item_embeddings.device)
        inputs, targets = batch[:, :-1].clamp(min=0), batch[:, 1:]
        is_target = targets != PADDING_TARGET
        logits = model(inputs)[is_target] @ model.item_embeddings.T
        loss = functional.cross_entropy(logits, targets[is_target])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    model.eval()
    return float(np.mean(losses))


def recommend_items(model: SASRec, history: np.ndarray, list_length: int, allow_repeats: bool) -> list[int]:
    """Returns the top items after `history`, without padding. Call it under torch.inference_mode."""
    items = torch.from_numpy(history).to(model.item_embeddings.device)
    scores = model.item_embeddings @ model(items[None, -MAX_LENGTH:], last_only=True)[0, 0]
    if not allow_repeats:
        scores.index_fill_(0, items, -torch.inf)
    top_items: list[int] = scores.topk(list_length).indices.tolist()
    return top_items
