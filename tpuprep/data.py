"""`tpuprep.load`, and the dataset that it opens."""

import functools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tpuprep import decoding, files
from tpuprep.augmentation import Augment
from tpuprep.cleaning import Cleaning
from tpuprep.errors import UsageError, suggest
from tpuprep.features import forward_pass, keras_io
from tpuprep.features.conventions import conventions
from tpuprep.features.derived import chosen_one_hots, one_hot_sources
from tpuprep.features.ops import Features
from tpuprep.features.waveforms import StoredWaveforms
from tpuprep.frontends import frontend_of
from tpuprep.installed import is_installed, require
from tpuprep.manifest import (
    GRAPH,
    MANIFEST,
    STAGING,
    TRAIN,
    Manifest,
    known_fault,
    no_dataset,
    parse_manifest,
    stored_shapes,
    stored_waveforms,
)
from tpuprep.reading.options import Languages, Options, chosen_shards
from tpuprep.reading.request import BatchSize, Request, sizes_by_bucket
from tpuprep.reading.schedule import Schedule
from tpuprep.reading.shards import Origin, languages_in, split_shards
from tpuprep.reading.weights import Weights
from tpuprep.roles import with_role
from tpuprep.specaugment import Policy
from tpuprep.vocabulary import parse_tokens

if TYPE_CHECKING:  # Each method imports what it needs, so that a trainer can do without TensorFlow, or without Grain.
    import pyarrow as pa
    import tensorflow as tf

    from tpuprep.reading.source import Source
    from tpuprep.reading.torch_batches import TorchDataset

Path = str | os.PathLike[str]


def load(directory: Path) -> "PreparedData":
    """Opens a finished dataset, local or on gs://."""
    directory = os.fspath(directory)
    directory = directory.rstrip("/") if files.is_remote(directory) else os.path.abspath(os.path.expanduser(directory))
    if not files.exists(f"{directory}/{MANIFEST}"):
        raise no_dataset(directory, files.exists(f"{directory}/{STAGING}"))
    manifest = parse_manifest(files.read(f"{directory}/{MANIFEST}"), directory)
    if fault := known_fault(manifest, directory):
        warnings.warn(fault, stacklevel=2)
    return PreparedData(directory, manifest)


class PreparedData:
    """A dataset that tpuprep wrote. `directory` is its folder, and `manifest` its parsed `dataset.json`."""

    def __init__(self, directory: str, manifest: Manifest) -> None:
        self.directory = directory
        self.manifest = manifest
        self._origins = [Origin(directory, manifest)]
        self._mixing: Weights | None = None
        self._tokens: dict[str, list[str]] = {}

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each split."""
        counts: dict[str, int] = {}
        for name, split in (item for origin in self._origins for item in origin.manifest["splits"].items()):
            counts[name] = counts.get(name, 0) + split["examples"]
        return counts

    def languages(self, split: str) -> dict[str, int]:
        """The number of records of each language, or pair of languages. It is empty without `--languages`."""
        self._check_split(split)
        return languages_in(split_shards(self._origins, split))

    def dataset(
        self,
        split: str,
        batch_size: BatchSize,
        *,
        shuffle: bool | None = None,
        repeat: bool | None = None,
        drop_remainder: bool | None = None,
        seed: int = 0,
        start_step: int = 0,
        spec_augment: str | Policy | None = None,
        one_hot: bool | None = None,
        bfloat16: bool = False,
        strings: bool = False,
        input_context: "tf.distribute.InputContext | None" = None,
        host_index: int = 0,
        host_count: int = 1,
        names: str | None = None,
        timestamp_odds: float | None = None,
        prompt_odds: float = 0.0,
        augment: Augment | None = None,
        languages: Languages = None,
        weights: Mapping[str, float] | None = None,
        temperature: float | None = None,
    ) -> "tf.data.Dataset":
        """Batches as dicts of tensors. Each has a `weight`, and outside `train` an `index` into `references`.

        Args:
            split: The split's name.
            batch_size: The global batch size, or one for each bucket (see `batch_sizes`).
            shuffle, repeat: On for `train`, off for other splits.
            drop_remainder: What a single pass does with its last rows: drop them (`train`) or pad them.
            seed: Fixes the order and the masks.
            start_step: Gives the batches that would follow this many steps.
            spec_augment: A policy, applied to `train` only.
            one_hot: True adds a sequence's one-hot targets; False leaves out even stored ones.
            bfloat16: Gives floating-point features as bfloat16.
            strings: Adds `id` and the `*_text` features, which a TPU cannot take.
            input_context: From `distribute_datasets_from_function`. Batches are then per replica.
            host_index, host_count: The same without a strategy. Batches are then per host.
            names: "transformers" gives the keyword arguments of the forward pass of the dataset's `--model`.
                "generate" gives those of its `generate`, and "maxtext" MaxText's columns for a decoder-only model.
                Only with `strings` does a batch then have anything else, `weight` and `index` included.
            timestamp_odds: The share of Whisper's windows that keep their timestamps; by default all.
            prompt_odds: The share of them that get the text before as a prompt, which takes no loss.
            augment: Changes to stored waveforms, applied to `train` only.
            languages: Takes only this language, or these.
            weights, temperature: Draw each language by its weight, or in proportion to records ** (1 / temperature).
        """
        options = {name: value for name, value in locals().items() if name in Options.__dataclass_fields__}
        require("tensorflow", "This method", ", or use grain_dataset or torch_dataset, which do without it")
        from tpuprep.features.graph_waveforms import GraphWaveforms
        from tpuprep.reading import tf_batches

        self._check_split(split)
        request = Options(**options).request(self._origins, self._mixing, split, batch_size)
        if not stored_waveforms(self.manifest):
            return tf_batches.batches(request, None)
        waveforms = StoredWaveforms(self._origins, request.augment, {})
        return tf_batches.batches(request, GraphWaveforms(waveforms, self._graph))

    def grain_dataset(self, split: str, batch_size: BatchSize, *, read_options: Any = None, **options: Any) -> Any:
        """A `grain.IterDataset` of such batches as NumPy arrays, which needs no TensorFlow.

        It takes the options of `dataset` but for `input_context`, and Grain's `ReadOptions`.
        """
        require("grain", "grain_dataset")
        from tpuprep.reading import grain_batches

        self._check_split(split)
        if options.get("input_context") is not None:
            raise UsageError("input_context is for tf.data. Here, give host_index and host_count.")
        request = Options(**options).request(self._origins, self._mixing, split, batch_size)
        waveforms = self._waveforms(request, prefers_graph=is_installed("tensorflow"))
        return grain_batches.batches(request, self.source(split), waveforms, read_options)

    def torch_dataset(
        self,
        split: str,
        *,
        names: str | None = "auto",
        trim: bool = False,
        seed: int = 0,
        spec_augment: str | Policy | None = None,
        augment: Augment | None = None,
        one_hot: bool | None = None,
        strings: bool = False,
        timestamp_odds: float | None = None,
        prompt_odds: float = 0.0,
        languages: Languages = None,
        weights: Mapping[str, float] | None = None,
        temperature: float | None = None,
    ) -> "TorchDataset":
        """A map-style dataset for PyTorch, with `collate` and `batch_sampler`. It needs neither TensorFlow nor Grain.

        `names` is "transformers" for a dataset with a `--model`, unless it is given. With `trim`, `collate` cuts the
        ids of such a batch to its longest row. The other options are those of `dataset`.
        """
        options = {name: value for name, value in locals().items() if name in Options.__dataclass_fields__}
        require("torch", "torch_dataset")
        from tpuprep.reading.torch_batches import TorchDataset

        self._check_split(split)
        if names == "auto":
            options["names"] = "transformers" if "model" in self.manifest else None
        if trim and options["names"] not in ("transformers", "generate"):
            raise UsageError("trim is for the batches of a model of Transformers. Otherwise, --buckets saves padding.")
        request = Options(**options, repeat=True).request(self._origins, self._mixing, split, 1)
        return TorchDataset(request, self.source(split), self._waveforms(request), trim)

    def source(self, split: str) -> "Source":
        """The split's records by their `index`, as a random-access source for Grain or PyTorch."""
        from tpuprep.reading.source import Source

        self._check_split(split)
        return Source(self._origins, split)

    def table(self, split: str | None = None) -> "pa.Table":
        """The catalog, of one split or of all: a row for each input in each record, in the order of `index`."""
        require("pyarrow", "The catalog")
        import pyarrow as pa

        from tpuprep import catalog

        if len(self._origins) > 1:
            raise UsageError("A mix has no catalog of its own. Ask each of its datasets for its table.")
        if split is not None:
            self._check_split(split)
        return pa.concat_tables(catalog.tables_of(self.directory, self.manifest, split))

    def keras_dataset(
        self,
        split: str,
        batch_size: BatchSize,
        *,
        inputs: str | Sequence[str] | None = None,
        target: str | Sequence[str] | None = None,
        **options: Any,
    ) -> "tf.data.Dataset":
        """(inputs, target, sample weight) for `model.fit`. Other options are those of `dataset`.

        `inputs` and `target` are a feature's name, or several, which gives a dict.
        With `one_hot=True` the default target is the one-hot one.
        """
        if options.get("names"):
            raise UsageError("names is for dataset and numpy_iterator. Here, give inputs= and target=.")
        x, y = keras_io.chosen(self.manifest, inputs, target, options.get("one_hot"))
        wants_one_hot = any(name in one_hot_sources(self.manifest) for name in keras_io.listed(x) + keras_io.listed(y))
        options |= keras_io.host_share(options) | {"one_hot": wants_one_hot}
        batches = self.dataset(split, batch_size, **options)
        import tensorflow as tf

        @tf.autograph.experimental.do_not_convert
        def arranged(batch: Features) -> tuple[Any, Any, Any]:
            chosen = (keras_io.select(batch, names, self.manifest) for names in (x, y))
            return *chosen, keras_io.sample_weight(batch, y, self.manifest)

        return batches.map(arranged)

    def numpy_iterator(self, split: str, batch_size: BatchSize, **options: Any) -> Iterator[dict[str, np.ndarray]]:
        """The batches of `dataset` as NumPy arrays, for JAX and PyTorch."""
        return self.dataset(split, batch_size, **options).as_numpy_iterator()

    def steps(
        self, split: str, batch_size: BatchSize, *, drop_remainder: bool | None = None, languages: Languages = None
    ) -> int:
        """The steps in one pass, which are the same on every host."""
        self._check_split(split)
        counts = tuple(shards.total for shards in chosen_shards(self._origins, split, languages))
        drop = split == TRAIN if drop_remainder is None else drop_remainder
        steps = sum(Schedule(counts, tuple(sizes_by_bucket(batch_size, self.manifest)), None).steps(drop))
        if not steps:
            raise UsageError(
                f"{split} has no full batch of {batch_size}: "
                f"{'its fullest bucket has' if len(counts) > 1 else 'it has'} {max(counts):,} records. "
                "Use a smaller batch."
            )
        return steps

    def batch_sizes(self, budget: int, *, multiple_of: int = 8) -> list[int]:
        """For each bucket, the largest global batch that holds at most `budget` frames or tokens."""
        if not (lengths := self.manifest["buckets"]):
            raise UsageError("This dataset has no buckets. Prepare it with --buckets, or give one batch size.")
        if budget < lengths[-1] * multiple_of:
            raise UsageError(
                f"A budget of {budget:,} cannot hold {multiple_of} rows of {lengths[-1]:,}. "
                f"Raise it to {lengths[-1] * multiple_of:,}, or lower multiple_of."
            )
        return [budget // length // multiple_of * multiple_of for length in lengths]

    def shapes(self) -> list[dict[str, list[int]]]:
        """The shapes of one stored example, for each bucket. Without buckets the list has one item."""
        return [stored_shapes(self.manifest, bucket) for bucket in range(len(self.manifest["buckets"] or [0]))]

    def vocabulary(self, name: str | None = None) -> list[str]:
        """The tokens of `label`, `source`, `target`, `translation` or a kept label; item n has id n.

        The default is the one a model predicts.
        """
        name = self._vocabulary_name(name)
        if name not in self._tokens:
            self._tokens[name] = parse_tokens(
                files.read(f"{self.directory}/{self.manifest['vocabularies'][name]['path']}")
            )
        return list(self._tokens[name])

    def decode(self, ids: Any, name: str | None = None, *, ctc: bool | None = None) -> Any:
        """Text for a row of ids, up to its end token, or a list of texts for a batch. A label's id gives its name.

        With `--multi-label`, a row of `label_one_hot` or of probabilities gives the names of those above 0.5.
        A model's logits will do in place of ids. With `ctc`, ids are those of frames, in which a run is one token.
        For a dataset of a CTC `--model`, that is the default for logits, and for a row with a blank before a token.
        """
        name = self._vocabulary_name(name)
        tokens, info = self.vocabulary(name), self.manifest["vocabularies"][name]

        if name == "label" and self.manifest["settings"].get("multi_label"):
            return decoding.label_sets(ids, tokens)
        if info["tokenizer"] == "label":
            return decoding.labels(ids, tokens, info, may_be_blank=name != "label")
        may_be_frames = forward_pass.is_ctc(self.manifest) and name == "target"
        info = info | self.manifest.get("model", {}).get("prompted", {}) if name == "target" else info
        return decoding.texts(ids, tokens, info, ctc if may_be_frames else bool(ctc))

    def references(self, split: str, feature: str | None = None, *, cleaned: bool = False) -> list[str]:
        """Each record's target as it came, in stored order, so that `index` leads to it.

        `feature` picks another string instead: `id`, `source_text`, `language_text`, or a kept text or label.
        Jobs without text or labels give `id`. With `cleaned`, texts are as `clean` leaves them.
        """
        self._check_split(split)
        features, labels = self.manifest["features"], list(with_role(self.manifest, "label"))
        texts = [name for name in with_role(self.manifest, "id", "text") if not features[name]["shape"]]
        usual = ["label", *["label_text"] * bool(self.manifest["settings"].get("multi_label")), "target_text", "id"]
        name = feature or next(name for name in usual if name in labels + texts)
        if name not in labels + texts:
            raise UsageError(f"There is no text feature {name!r}. There are: {', '.join(labels + texts)}.")
        values = list(self.source(split).column(name))
        found = self.decode(values, name) if name in labels else [value.decode() for value in values]
        if not cleaned:
            return found
        languages = self.references(split, "language_text") if "language_text" in texts else None
        return self.clean(found, features[name].get("vocabulary", name), language=languages)

    def clean(
        self, texts: Sequence[str], name: str = "target", *, language: str | Sequence[str] | None = None
    ) -> list[str]:
        """Cleans texts, such as a model's answers, as the graph cleans that side before it tokenises.

        In a dataset of several languages, give the `language` of all the texts or of each, as `language_text` has it.
        """
        manifest, side = self.manifest, self._vocabulary_name(name)
        if isinstance(texts, str) or manifest["vocabularies"][side]["tokenizer"] == "label":
            raise UsageError("Only texts are cleaned, and not labels. Give a list of them.")
        if not language and any(len(split.get("languages", ())) > 1 for split in manifest["splits"].values()):
            raise UsageError("This dataset has several languages. Give that of the texts, or of each, as `language`.")
        given = next(name for name, info in manifest["graph"]["inputs"].items() if f"{side}_ids" in info["outputs"])
        if len(texts) and given in manifest["graph"].get("user", {}).get("cleaned", ()):
            graph = self._graph
            from tpuprep.transforming import after_input_fn

            texts = after_input_fn(graph, manifest, given, texts)
        written_in = functools.partial(conventions(manifest).written_in, side)
        codes = [written_in(str(code)) for code in np.broadcast_to(language or "", len(texts))]
        return Cleaning.of(manifest["settings"]).for_scoring(texts, codes, manifest["settings"]["split_punctuation"])

    def transform(self, inputs: Mapping[str, Any], *, one_hot: bool | None = None) -> Features:
        """Applies the saved graph to lists of raw examples. Labels and targets may be left out."""
        graph = self._served_graph()
        from tpuprep import transforming

        return transforming.from_examples(graph, self.manifest, inputs, chosen_one_hots(self.manifest, one_hot))

    def transform_files(self, paths: Path | Sequence[Path], *, name: str | None = None) -> Features:
        """`transform` for audio files, decoded as the pipeline decodes them. `name` picks the graph's input."""
        require("tensorflow", "The saved graph")
        from tpuprep import transforming

        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        return self.transform(transforming.decoded(self.manifest, [os.fspath(path) for path in listed], name))

    def export(self, directory: Path, *, model: Any = None, inputs: str | Sequence[str] | None = None) -> None:
        """Writes a SavedModel that takes raw input and stands without the dataset.

        With a Keras 3 `model` it gives that model's output, and otherwise the features.
        `inputs` names the model's features, as in `keras_dataset`. A path that ends in .tflite gets a TFLite file.
        """
        graph, path = self._served_graph(), os.fspath(directory)
        from tpuprep.export import lite, saved_model

        (lite if path.endswith(".tflite") else saved_model).export(graph, self.manifest, path, model, inputs)

    @functools.cached_property
    def _graph(self) -> Any:
        require("tensorflow", "The saved graph, which holds any corpus statistics and any function of yours,")
        from tpuprep.graph import load_graph

        return load_graph(f"{self.directory}/{GRAPH}", self.manifest["graph"])

    def _served_graph(self) -> Any:
        """The graph for raw input that is not of the dataset."""
        return self._graph

    def _waveforms(self, request: Request, prefers_graph: bool = False) -> StoredWaveforms | None:
        """For the loaders that give NumPy arrays."""
        if not (clips := stored_waveforms(self.manifest)):
            return None
        statistics = {}
        for name in clips:
            if self.manifest["graph"].get("user", {}).get("changed_audio"):
                require("tensorflow", "An --input-fn that changes stored waveforms")
            elif frontend_of(self.manifest, name)[1] == "corpus":
                graph = self._graph
                from tpuprep.graph import corpus_statistics

                statistics[name] = corpus_statistics(graph, self.manifest, name)
        return StoredWaveforms(self._origins, request.augment, statistics, prefers_graph)

    def _check_split(self, split: str) -> None:
        if split not in self.splits:
            raise UsageError(
                f"There is no split {split!r}.{suggest(split, self.splits)} There are: {list(self.splits)}."
            )
        if not self.splits[split]:
            raise UsageError(f"The split {split} has no examples: all its inputs are in rejects.jsonl.")

    def _vocabulary_name(self, name: str | None) -> str:
        known = self.manifest["vocabularies"]
        name = name or ("label" if "label" in known else "target")
        if name not in known:
            raise UsageError(f"There is no vocabulary {name!r}. This dataset has: {', '.join(known) or 'none'}.")
        return name
