hone_layer(engine USES models place state schedule text)
