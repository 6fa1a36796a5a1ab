hone_layer(plan USES graph)
