import pytest


@pytest.fixture(scope="session")
def prepare_tfds():
    """Prepares a data set from each split's records by key, and gives its name."""
    import tensorflow_datasets as tfds

    def prepare(folder, features, splits, file_format="array_record"):
        class Shades(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                own = tfds.features.FeaturesDict(features)
                return tfds.core.DatasetInfo(builder=self, features=own)

            def _split_generators(self, _):
                return {name: self._generate_examples(own) for name, own in splits.items()}

            def _generate_examples(self, records):
                yield from records.items()

        Shades.pkg_dir_path = folder
        offline = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
        builder = Shades(data_dir=folder, file_format=file_format)
        builder.download_and_prepare(download_config=offline)
        return "tfds:shades"

    return prepare
