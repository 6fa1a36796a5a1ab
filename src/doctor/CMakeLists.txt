hone_layer(doctor USES plan models)
