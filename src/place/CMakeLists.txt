hone_layer(place USES backend)
