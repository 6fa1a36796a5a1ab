hone_layer(tune USES graph)
