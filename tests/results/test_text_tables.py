from phenoz.results import text_tables


def test_one_table_holds_what_a_bin_has_with_each_error_beside_its_value():
    entry = {"selection": "0.55 <= zp < 0.7", "n_galaxies": 1200, "n_modes": 4}
    entry |= {"mean_z": 0.6, "mean_z_err": 0.002, "sigma68": 0.05}
    assert text_tables.bin_rows({"bins": [entry]}) == (
        ["bin", "galaxies", "mean z", "width σ68", "modes", "selection"],
        [["1", "1,200", "0.6000 ± 0.0020", "0.0500", "4", entry["selection"]]],
    )
