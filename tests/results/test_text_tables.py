from phenoz.results import text_tables


def test_the_table_of_bins_fits_a_terminal_and_the_details_hold_the_rest():
    entry = {"selection": "0.55 <= DNF_ZMEAN_SOF < 0.7", "n_galaxies": 1_200_000_000, "n_modes": 4}
    entry |= dict.fromkeys(("mean_z", "mean_z_err", "sigma68", "sigma68_err"), 0.5)
    header, (row,) = text_tables.bin_rows({"bins": [entry]})
    assert sum(max(map(len, cells)) + 3 for cells in zip(header, row, strict=True)) < 80
    details = text_tables.bin_rows({"bins": [entry]}, columns=text_tables.BIN_DETAILS)
    assert details == (["bin", "selection", "modes"], [["1", entry["selection"], "4"]])
