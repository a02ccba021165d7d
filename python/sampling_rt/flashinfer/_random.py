"""From a generator, a seed and an offset to the library's seed and position."""

from typing import Any, TypeAlias

import torch

from .._kinds import is_traced

Number: TypeAlias = int | torch.Tensor | None

_PHILOX_WORDS = 4  # A CUDA generator's offset counts 32-bit words, and a position is four of them.


def _advance(generator: torch.Generator, positions: int) -> int:
    """Takes `positions` from a generator, and returns the first. It launches nothing."""
    if generator.device.type == "cpu":
        return int(torch.randint(2**62, (), generator=generator, device="cpu"))
    offset: int = generator.get_offset()
    generator.set_offset(offset + _PHILOX_WORDS * positions)
    return offset // _PHILOX_WORDS


def _is_replayed(like: torch.Tensor) -> bool:
    return bool(is_traced(torch) or (like.is_cuda and torch.cuda.is_current_stream_capturing()))


def randomness(
    like: torch.Tensor,
    generator: torch.Generator | None,
    seed: Number,
    offset: Number,
    positions: int = 1,
) -> dict[str, Any]:
    """The keywords for a draw. Only a caller with a seed could tell the draw's versions apart."""
    keywords = _seed_and_position(like, generator, seed, offset, positions)
    keywords["draw_version"] = 2 if seed is None else None
    return keywords


def _seed_and_position(
    like: torch.Tensor,
    generator: torch.Generator | None,
    seed: Number,
    offset: Number,
    positions: int,
) -> dict[str, Any]:
    """What is not given comes from the generator, or else from torch's own for the device."""
    if seed is not None and offset is not None:
        if generator is not None:
            raise ValueError("generator is set, but must be None when both seed and offset are")
        captured = not is_traced(torch) and _is_replayed(like)
        if captured and not isinstance(seed, torch.Tensor) and not isinstance(offset, torch.Tensor):
            raise ValueError(
                "seed and offset are numbers in a graph capture, so every replay would draw the "
                "same; pass one as a tensor, and change it between replays"
            )
        return {"seed": seed, "position": offset}

    if _is_replayed(like):
        if generator is not None and generator.device.type != like.device.type:
            raise ValueError("generator is on the host in a graph, where it could not advance")
        options: dict[str, Any] = {} if generator is None else {"generator": generator}
        fresh = torch.randint(2**62, (1,), device=like.device, **options)
        return (
            {"seed": fresh, "position": offset if offset is not None else 0}
            if seed is None
            else {"seed": seed, "position": fresh}
        )

    if generator is None:
        generator = (
            torch.cuda.default_generators[like.get_device()]
            if like.is_cuda
            else torch.default_generator
        )
    position = _advance(generator, positions)
    if offset is not None:
        return {"seed": generator.initial_seed() ^ position, "position": offset}
    return {"seed": generator.initial_seed() if seed is None else seed, "position": position}
