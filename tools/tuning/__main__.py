"""Fine-tune the network so that its output for degraded speech matches that for clean speech.

No speaker labels are used, so it cannot overfit to them. Multi-session speakers are excluded,
because calibration needs speakers that the network was not trained on.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tools.tuning.network import ResNetBackbone
from tools.tuning.pairs import CHUNKS_PER_CLIP, sample_training_pair
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad

from voxskim.audio.discovery import find_recordings, find_speaker_recordings
from voxskim.engines import resnet
from voxskim.engines.model_store import EMBEDDING_MODEL, locate_model
from voxskim.fitting.engine.components import FINE_TUNING_SECTION, TUNING_SPEAKERS_KEY
from voxskim.fitting.simulation.corpus import BackgroundCorpus
from voxskim.infra.process_pool import WorkerPool
from voxskim.speech.arrays import Arrays, Floats, add_key_prefix, pack_arrays, unpack_arrays

PAIR_COUNT = 17_000  # 24 hours
STEP_COUNT = 1200
_BATCH_SIZE = 64
_LEARNING_RATE = 0.003
_WARMUP_FRACTION = 0.08


def select_tuning_speakers(speakers_directory: Path) -> dict[str, tuple[Path, ...]]:
    speakers = find_speaker_recordings(speakers_directory)
    return {name: tuple(paths) for name, paths in speakers.items() if len(paths) == 1}


def sample_training_pairs(corpus: BackgroundCorpus) -> Floats:
    with WorkerPool(None) as pool:
        return np.array(list(pool.map(partial(sample_training_pair, corpus), range(PAIR_COUNT))))


def fine_tune_network(pairs: Floats) -> Arrays:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    with torch.device("cuda"):
        network = ResNetBackbone(locate_model(EMBEDDING_MODEL))
        clean, degraded = torch.tensor(pairs).unbind(1)
    with torch.no_grad():
        parts = (pad(part.flatten(0, 1), (0, -clean.shape[3] % 8)) for part in clean.split(100))
        targets = torch.cat([network(part) for part in parts]).unflatten(0, (-1, CHUNKS_PER_CLIP))

    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min(
            step / STEP_COUNT / _WARMUP_FRACTION, (1 - step / STEP_COUNT) / (1 - _WARMUP_FRACTION)
        ),
    )
    for step in range(STEP_COUNT):
        batch = torch.randint(len(pairs), (_BATCH_SIZE,))
        feature_maps = network(degraded[batch].flatten(0, 1)[..., : resnet.MEL_BAND_COUNT])
        loss = _compute_loss(network, feature_maps.float(), targets[batch].float())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {STEP_COUNT}: loss {loss.item():.3f}", flush=True)
    return network.export_deltas()


def _compute_loss(network: ResNetBackbone, feature_maps: Tensor, targets: Tensor) -> Tensor:
    """Match each chunk to its clean clip's embedding, and to its own clean feature maps.

    The maps carry far more information than the embedding, which prevents overfitting to these
    speakers.
    """
    embeddings = network.compute_embeddings(feature_maps)
    target_embeddings = network.compute_embeddings(
        torch.cat(targets.unbind(1), dim=3)
    ).repeat_interleave(CHUNKS_PER_CLIP, dim=0)
    similarity = cosine_similarity(
        embeddings - embeddings.mean(dim=0), target_embeddings - target_embeddings.mean(dim=0)
    ).mean()
    target_maps = targets.flatten(0, 1)[:, :, : feature_maps.shape[2]]
    return 1 - similarity + (feature_maps - target_maps).square().mean() / target_maps.var()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speakers", type=Path, help="one directory of clean speech per speaker")
    parser.add_argument("--noise", type=Path, action="append", required=True)
    parser.add_argument("--into", type=Path, required=True, help="the fitted file to change")
    options = parser.parse_args()
    speakers = select_tuning_speakers(options.speakers)
    corpus = BackgroundCorpus(tuple(speakers.values()), tuple(find_recordings(options.noise)))
    parameters = {
        **unpack_arrays(options.into.read_bytes()),
        **add_key_prefix(FINE_TUNING_SECTION, fine_tune_network(sample_training_pairs(corpus))),
        TUNING_SPEAKERS_KEY: np.array(sorted(speakers)),
    }
    options.into.write_bytes(pack_arrays(parameters))
