#!/bin/bash
# Run a configuration that has `compute: {engine: dask, scheduler_file: scheduler.json}`:
#   sbatch slurm_dask.sh config.yaml
# Submit it from the environment that holds phenoz. To resume, submit it again.
#SBATCH --job-name=phenoz
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --mem=0
#SBATCH --time=01:00:00
set -euo pipefail

export OMP_NUM_THREADS=1 HDF5_USE_FILE_LOCKING=FALSE
interface=ib0  # The cluster's internal network. Anyone who can reach it can use these workers.
scheduler_file="$(dirname "$1")/scheduler.json"

rm -f "$scheduler_file"
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
dask scheduler --scheduler-file "$scheduler_file" --interface "$interface" --port 0 \
    --no-dashboard --dashboard-address 127.0.0.1:0 &
scheduler=$!
until [ -s "$scheduler_file" ]; do
    kill -0 "$scheduler"  # Ends the job if the scheduler failed to start.
    sleep 1
done

srun --kill-on-bad-exit=0 dask worker --scheduler-file "$scheduler_file" --interface "$interface" \
    --nworkers 1 --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0 &

phenoz run "$1"
