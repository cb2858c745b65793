"""Fetching the Le-Wi-Di files, which have no licence that would let this package ship them."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from wel_jax.errors import WelError, first_line

_COMMIT = "45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0"
SOURCE = f"https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/{_COMMIT}"
_MIRROR_REMEDY = (
    "Set WEL_LEWIDI to a folder or base URL that mirrors"
    f" github.com/Le-Wi-Di/le-wi-di.github.io at commit {_COMMIT[:7]}."
)

_OF_2023 = ("ArMIS", "ConvAbuse", "HS-Brexit", "MD-Agreement")
OF_2025 = ("CSC", "MP", "Paraphrase", "VariErrNLI")
TITLES = {title.lower().replace("-", ""): title for title in _OF_2023 + OF_2025}
"""Each dataset's title, such as `HS-Brexit`, by its name here, such as `hsbrexit`."""
SHA256 = {
    "ArMIS_dev": "482112222496c64a704ea22f710bf184196beee848f5109406e3ca6196502526",
    "ArMIS_test": "95498bb854fe476ee33a88cfecb3b05f26e0e1baef6c1083072a56b61586c06a",
    "ArMIS_train": "549dcd92484fa916e4b8076476fba451cda09b8dca0ba501e70cf5a72c1397f7",
    "ConvAbuse_dev": "d95f9e740b07076e070ed47a8e010894d7cdbacb3246c89a000c26a17c61a04e",
    "ConvAbuse_test": "4a88c6cf2530eb3610bd1e9e7291916ad7fdaedc01dca4e68bcc3e846310afd9",
    "ConvAbuse_train": "f68d9c1e234afaf7e582103daac4e0f362da6418be3ff38e6cce76cfa3b674fc",
    "HS-Brexit_dev": "77c17f95985cbb6db47ffcda637e717a9074f2660e15b5c0c1f9006f50da60a7",
    "HS-Brexit_test": "24e5e1615818ff6e3b96e50245cfe10636ef8ec0ea51f2c2a60acb68858fd195",
    "HS-Brexit_train": "d204d83c7b1a73f037b3aff36aac61357c08a96f96292a37ac7655eb562d81fb",
    "MD-Agreement_dev": "b42b6b54015589504de259241e14c17ff605baab4eb146effcb17a95fbfd69f5",
    "MD-Agreement_test": "a30f185ece8bc99a45ce50e0311593ee1a6882a816c93f6915cabd368f3fad53",
    "MD-Agreement_train": "0b100595f7d10fd9b4624c647af2888597472b2dea90643dc788278714f57a6d",
    "CSC_dev": "e20b142573639c50640b2ab720d79d348005b174e36bc8332fbadbfd53160be5",
    "CSC_test": "80b7c33bd11de5bf6637876b73d923735029e8732eda3eba3f7b8b257f7b4181",
    "CSC_train": "e89f635b46decebd63a76b603b342995d9c75406d51f6d5178feaa4dba1e54d8",
    "MP_dev": "284bd1d9119b46878b9eb18db369e90db53d1e9cf7ce0c519157bac53bd24e29",
    "MP_test": "da313236d8b6b1cb056c3965751d56c33fffd3d635f53546a924948246ed0ad6",
    "MP_train": "57ea6f4cad72f5f69d8c6f17bd3af7018583383e69e53c491c67a23526ce1a65",
    "Paraphrase_dev": "821f8b142d63c9ccc38cb801fa6ca4cdcfe5049c8bfb151c7d7d3dd025db8e03",
    "Paraphrase_test": "5c2396b91ae84edcf64b1b529b8ade83b1fa3a78b4b930cbcf613b917875ae1d",
    "Paraphrase_train": "2ec98bad361732dbb568e4acea339edbbd747299fbd716e99812e4f14042bc53",
    "VariErrNLI_dev": "6d1b5ca80ee4eb79c608de828b386f524cacddc608d0396464c71d728b369efd",
    "VariErrNLI_test": "872fa56f32a999fd46954cae144528ea7445186cf35ca473fabf6d3eeb43340a",
    "VariErrNLI_train": "466a507dec72eb118d528e52aa5a905cb23a4e5acaf7af02062938ea958d1a0d",
}


def path_of(dataset: str, split: str) -> str:
    """Return the path of a split's file within the organisers' repository.

    Args:
        dataset: A key of `TITLES`.
        split: `train`, `dev` or `test`.

    >>> path_of("csc", "dev")
    'LeWiDi_3-2025/CSC/CSC_dev.json'
    """
    title = TITLES[dataset]
    folder = f"LeWiDi_2-2023/{title}_dataset" if title in _OF_2023 else f"LeWiDi_3-2025/{title}"
    return f"{folder}/{title}_{split}.json"


def fetch(dataset: str, split: str) -> bytes:
    """Download one split's file, and verify its checksum.

    It comes from a pinned commit of the organisers' repository, or from the folder or base URL in
    the environment variable `WEL_LEWIDI`.

    Args:
        dataset: A key of `TITLES`.
        split: `train`, `dev` or `test`.

    Raises:
        WelError: If the file cannot be fetched, or is not the expected one.
    """
    base = os.environ.get("WEL_LEWIDI") or SOURCE
    location = f"{base.rstrip('/')}/{path_of(dataset, split)}"
    try:
        url = location if "://" in base else Path(location).expanduser().absolute().as_uri()
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise WelError(
            f"cannot fetch {location} ({first_line(error)}). {_MIRROR_REMEDY}"
        ) from error

    checksum = hashlib.sha256(content).hexdigest()
    expected_checksum = SHA256[f"{TITLES[dataset]}_{split}"]
    if checksum != expected_checksum:
        raise WelError(
            f"{location} has the SHA-256 checksum {checksum[:12]}, not {expected_checksum[:12]},"
            f" so it is damaged or another version. {_MIRROR_REMEDY}"
        )
    return content
