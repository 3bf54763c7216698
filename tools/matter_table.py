"""Write src/phenoz/matter.npz with CAMB: distances, growth and the halofit spectrum."""

from pathlib import Path

import camb
import numpy as np

TABLE = Path(__file__).parents[1] / "src/phenoz/matter.npz"
H, OMEGA_M, OMEGA_B, A_S, N_S = 0.67, 0.315, 0.045, 2.1e-9, 0.96
#: Growth is the linear amplitude at this wavenumber, in 1/Mpc.
GROWTH_K = 0.1


def main():
    z = np.expm1(np.linspace(0, np.log1p(6), 40))
    k = np.geomspace(1e-4, 100, 480)
    z_distance = np.expm1(np.linspace(0, np.log1p(1100), 400))

    parameters = camb.set_params(
        H0=100 * H,
        ombh2=OMEGA_B * H**2,
        omch2=(OMEGA_M - OMEGA_B) * H**2,
        mnu=0,
        num_massive_neutrinos=0,
        As=A_S,
        ns=N_S,
        halofit_version="takahashi",
    )
    parameters.set_matter_power(redshifts=z[::-1], kmax=1.1 * k[-1], nonlinear=True)
    results = camb.get_results(parameters)
    linear, halofit = (
        results.get_matter_power_interpolator(nonlinear=flag, hubble_units=False, k_hunit=False)
        for flag in (False, True)
    )
    amplitude = np.sqrt(linear.P(z, GROWTH_K)).ravel()
    np.savez_compressed(
        TABLE,
        z=z,
        k=k,
        ln_power=np.log(halofit.P(z, k)).astype(np.float32),
        growth=amplitude / amplitude[0],
        z_distance=z_distance,
        comoving_distance=results.comoving_radial_distance(z_distance),
        hubble_distance=1 / results.h_of_z(z_distance),
    )
    print(f"{TABLE.stat().st_size} bytes; sigma8 = {results.get_sigma8_0():.4f}")


if __name__ == "__main__":
    main()
