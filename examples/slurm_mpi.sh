#!/bin/bash
# Run a configuration that has `compute: {engine: mpi}`:  sbatch slurm_mpi.sh config.yaml
# Submit it from the environment that holds phenoz. To resume, submit it again.
#SBATCH --job-name=phenoz
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --mem=0
#SBATCH --time=01:00:00
set -euo pipefail

export OMP_NUM_THREADS=1 HDF5_USE_FILE_LOCKING=FALSE

srun --kill-on-bad-exit=1 phenoz run "$1"
