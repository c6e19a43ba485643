"""The names that corpora give their own splits, and the split that each arrives as.

A corpus's own split is called a subset. Only a name that plainly means training data arrives as `train`, and one
that is not known keeps its name.
"""

import re
from collections.abc import Mapping

from beam_pipeline.files.listing import Tree
from tpuprep.manifest import TRAIN

_USUAL = {
    TRAIN: (TRAIN, "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval"),
}
_ARRIVALS = {word: usual for usual, names in _USUAL.items() for word in names}
_RARER = ("devtest", "devel", "development", "evaluation", "heldout", "held-out", "held_out", "holdout", "tst")
_NAMES = "|".join([*_ARRIVALS, *_RARER])
_STARTS = re.compile(rf"(?:{_NAMES})(?:set|data)?(?:[._ -].*|\d.*)?", re.I)
_WITHIN = re.compile(rf"(?:^|[._ -])({_STARTS.pattern})$", re.I)
# The words that mark a part of the training data as held out, as in Kaldi's train_dev and train_cv05.
_HELD_OUT = re.compile(
    rf"(?<![a-z])(?<!no[._-])(?<!without[._-])"
    rf"(?:(?:{'|'.join(name for name in _NAMES.split('|') if not name.startswith(TRAIN))}"
    r"|cv|xval|held|hold|tune|tuning|unseen)(?:set|data)?(?![a-z])|[de]t\d)",
    re.I,
)


def arrival(subset: str | None) -> str:
    """dev -> validation; train-clean-100 and train_nodev -> train; train_dev and test-clean as they are."""
    if not subset:
        return TRAIN
    if re.match(r"train(ing)?(set|data)?($|[\d._ -])", subset, re.I) and not _HELD_OUT.search(subset):
        return TRAIN
    return _ARRIVALS.get(subset.lower(), subset)


def subset_in(name: str) -> str | None:
    """The split that a folder's or table's name speaks of: 'librivox-dev-clean' -> 'dev-clean'."""
    match = _WITHIN.search(re.sub(r"[._-]manifest$|-\d+-of-\d+.*", "", name[:300]))
    return match[1] if match else None


def subsets_of_shards(stems: Mapping[str, str], digits: int = 4) -> dict[str, str | None]:
    """The subset of each file, from its name without the suffix: 'dev-000012' -> 'dev'.

    A number has at least `digits`, so that train-clean-100 can keep its own.
    Beside one that speaks of a split, any other name is a split too, as `other-00000-of-00003` is.
    """
    bare = {path: re.sub(rf"-\d+-of-\d+.*|(^|[._-])\d{{{digits},}}$", "", stem) for path, stem in stems.items()}
    known = {path: subset_in(name) for path, name in bare.items()}
    with_splits = {path.rpartition("/")[0] for path, subset in known.items() if subset}
    return {
        path: known[path] or (name if path.rpartition("/")[0] in with_splits else "") or None
        for path, name in bare.items()
    }


def starts_with_split(name: str) -> bool:
    return bool(_STARTS.fullmatch(name))


def is_usual(name: str) -> bool:
    return name.lower() in _ARRIVALS


def is_train(name: str) -> bool:
    """Whether a folder's or table's name speaks of training data."""
    return (subset := subset_in(name)) is not None and arrival(subset) == TRAIN


def is_asked_for(name: str, subset: str) -> bool:
    """`--splits validation` means dev too, and `train` all of train-*; `train-clean-100` means only itself."""
    return name == subset or (arrival(name) == arrival(subset) and (name == TRAIN or arrival(name) != TRAIN))


class FolderSplits:
    """The subset that a folder lies in, from the names of the folders on the way to it.

    corpus/test_clean/19   ->  test_clean
    corpus/challenge/19    ->  challenge, if it lies beside a folder of training data
    corpus/english/19      ->  None
    """

    def __init__(self, tree: Tree, needs_folders: bool = False) -> None:
        """With `needs_folders`, a folder named train that has no folders in it is a label: the sound of a train."""
        self._tree, self._needs_folders = tree, needs_folders
        self._found: dict[tuple[str, str | None], str | None] = {}
        self._beside_train: dict[str, bool] = {}

    def of(self, folder: str, inner: str | None = None) -> str | None:
        """`inner` is the subset that the name of a table in that folder gives. What is held out stays held out."""
        if (folder, inner) not in self._found:
            self._found[folder, inner] = self._find(folder, inner)
        return self._found[folder, inner]

    def _find(self, folder: str, inner: str | None) -> str | None:
        root = self._tree.root
        names = folder[len(root) + 1 :].split("/") if folder.startswith(f"{root}/") else []
        meant = [name for depth, name in enumerate(names) if subset_in(name) and not self._only_wraps(names, depth)]
        spoken = [subset for subset in (inner, *map(subset_in, meant)) if subset]
        held_out = [subset for subset in spoken if arrival(subset) != TRAIN]
        # In train/val_kilmer, the plain name is the one that is meant.
        if held_out and (held_out[0] == inner or any(map(is_usual, held_out)) or not any(map(is_usual, names))):
            return held_out[0]
        for depth, name in enumerate([] if spoken else names):
            if self.lies_beside_train("/".join([root, *names[: depth + 1]])):
                return name
        return next((subset for subset in reversed(spoken) if arrival(subset) == TRAIN), None)

    def _only_wraps(self, names: list[str], depth: int) -> bool:
        """Whether a folder such as my_test_recordings is there alone, and so tells nothing from anything else."""
        parent = "/".join([self._tree.root, *names[:depth]])
        return not starts_with_split(names[depth]) and len(self._tree.visible(parent)[0]) == 1

    def lies_beside_train(self, folder: str) -> bool:
        parent = folder.rpartition("/")[0]
        if parent not in self._beside_train:
            names = filter(is_train, self._tree.visible(parent)[0])
            self._beside_train[parent] = any(
                not self._needs_folders or self._tree.visible(f"{parent}/{name}")[0] for name in names
            )
        return self._beside_train[parent]
