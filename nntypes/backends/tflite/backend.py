"""TFLite's NNAPI delegate as a `Backend`."""

from collections.abc import Sequence

from nntypes.backends.backend import AppOptions, Phone
from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.decision import delegate_releases
from nntypes.formats.model_file import ModelFile


class TfliteDelegate:
    """Decides on .tflite files as LiteRT's NNAPI delegate does."""

    name = "TFLite's NNAPI delegate"
    follows = "LiteRT 2.4.1"

    def delegations(
        self, file: ModelFile, phones: Sequence[Phone], options: AppOptions
    ) -> list[Delegation]:
        """What the delegate does with a file on each phone, told from the file's entry point."""
        assert file.tflite
        found: dict[Phone, Delegation] = {}
        for driver in dict.fromkeys(phone.driver for phone in phones):
            outcomes = delegate_releases(
                file.tflite,
                dict.fromkeys(phone.release for phone in phones if phone.driver is driver),
                max_partitions=options.max_partitions,
                input_shapes=file.entry.shapes,
                subgraph=file.entry.subgraph,
                accepts=driver,
            )
            found |= {Phone(release, driver): outcome for release, outcome in outcomes.items()}
        return [found[phone] for phone in phones]
