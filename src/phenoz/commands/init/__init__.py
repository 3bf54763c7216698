"""``phenoz init``: a configuration drafted from the catalogues' columns."""
