from nntypes.hal.reading import loads_model as loads  # noqa
