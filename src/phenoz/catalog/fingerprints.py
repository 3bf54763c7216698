"""Digests of files' whole content, each made once for as long as the file's stamp is unchanged."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from phenoz.parallel import Progress, no_progress

#: Threads share out a file in blocks of this size, on which its digest depends.
BLOCK_BYTES = 1 << 26
_READ_BYTES, _SAMPLED_BYTES = 1 << 20, 1 << 16

_known: dict[str, str] = {}


def file_stamp(path: Path) -> str:
    """Return a text that changes if the file is edited, and also if it is only copied or touched.

    The time of the last status change cannot be set back, as ``cp -p`` sets back the time of
    modification. The sampled bytes cover edits within one tick of a coarse clock.
    """
    status = path.stat()
    digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
    with path.open("rb") as stream:
        for offset in (0, status.st_size // 2, max(0, status.st_size - _SAMPLED_BYTES)):
            stream.seek(offset)
            digest.update(stream.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def file_fingerprint(path: Path) -> str:
    """Return the digest of a file's whole content."""
    (digest,) = digest_files([path]).values()
    return digest


def digest_files(
    paths: Iterable[Path], *, threads: int = 1, progress: Progress = no_progress
) -> dict[str, str]:
    """Return the files' digests by their inodes and stamps, reading only those not yet known."""
    with digesting(paths, threads) as finish:
        return finish(progress)


@contextmanager
def digesting(
    paths: Iterable[Path], threads: int
) -> Iterator[Callable[[Progress], dict[str, str]]]:
    """Do as `digest_files` in the background, and yield a function that waits for the digests."""
    stamped = {f"{path.stat().st_ino}-{file_stamp(path)}": path for path in paths}
    new = [stamp for stamp in stamped if stamp not in _known]
    pool = ThreadPoolExecutor(threads)
    blocks = [
        (stamp, pool.submit(_block_digest, stamped[stamp], offset))
        for stamp in new
        for offset in range(0, stamped[stamp].stat().st_size, BLOCK_BYTES)
    ]

    def finish(progress: Progress) -> dict[str, str]:
        digests = {stamp: hashlib.sha256() for stamp in new}
        for done, (stamp, block) in enumerate(blocks, start=1):
            digests[stamp].update(block.result())
            progress("Fingerprinting the inputs", done, len(blocks))
        trust({stamp: digest.hexdigest() for stamp, digest in digests.items()})
        return {stamp: _known[stamp] for stamp in stamped}

    try:
        yield finish
    finally:
        pool.shutdown(cancel_futures=True)


def trust(digests: Mapping[str, str]) -> None:
    """Take on what `digest_files` returned in an earlier job."""
    _known.update(digests)


def _block_digest(path: Path, offset: int) -> bytes:
    """Digest each megabyte's length and CRC-32, which an edit keeps by a chance of 2^-32.

    That is several times as fast as a cryptographic hash, and the user is no adversary.
    """
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        stream.seek(offset)
        while stream.tell() < offset + BLOCK_BYTES and (data := stream.read(_READ_BYTES)):
            digest.update(b"%d %d " % (len(data), zlib.crc32(data)))
    return digest.digest()
