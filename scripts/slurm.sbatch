#!/usr/bin/env bash
# Train under Slurm, in as many time slots as it takes. Submit it with dsgd on the PATH:
#
#   sbatch [--ntasks N --time T ...] scripts/slurm.sbatch DATA [options of dsgd train]
#   sbatch [--ntasks N --time T ...] scripts/slurm.sbatch resume RUN [options of dsgd resume]
#
# Ranks are started by the mpiexec that belongs to the MPI library, or by DSGD_LAUNCHER, say "srun --mpi=pmix".
#
#SBATCH --job-name=dsgd
#SBATCH --ntasks=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

say() { echo "$(date '+%F %T') slurm.sbatch: $*" >&2; }
job_field() { squeue --noheader --jobs "$this_job" --Format "$1" | tr -d ' '; }
last_step() { tail -n 1 "$out/history.csv" 2>/dev/null | awk -F, '{ step = $1 } END { printf "%.0f", step }'; }

if [ $# = 0 ] || [ "$*" = resume ] || [ -z "${SLURM_JOB_ID:-}" ]; then
  echo "usage: sbatch slurm.sbatch DATA [options], or sbatch slurm.sbatch resume RUN [options]" >&2
  exit 2
fi

# One task of an array has the id of the whole array.
this_job=$SLURM_JOB_ID
[ -z "${SLURM_ARRAY_TASK_ID:-}" ] || this_job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# A checkpoint remembers the options, except for how to print, and a model that is the user's own code.
out=runs/slurm-$SLURM_JOB_ID repeated=() previous=
for word in "$@"; do
  case $previous=$word in
    --out=*) out=$word ;;
    --model=*:*) repeated+=(--model "$word") ;;
  esac
  case $word in
    --out=*) out=${word#*=} ;;
    --model=*:* | --json | --quiet) repeated+=("$word") ;;
  esac
  previous=$word
done

# Only a restart resumes unasked: on its first start, a job must not take over a folder that it finds.
if [ "$1" = resume ]; then
  out=$2 command=("$@")
elif [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] && [[ -e $out/checkpoint.npz || -e $out/checkpoint-previous.npz ]]; then
  command=(resume "$out" "${repeated[@]}")
else
  command=(train --out "$out" "$@")
fi
read -ra launcher <<<"${DSGD_LAUNCHER:-}"
[ -n "${DSGD_LAUNCHER:-}" ] || command=("${command[0]}" --ranks "$SLURM_NTASKS" "${command[@]:1}")

say "dsgd ${command[*]}"
from_step=$(last_step)
trap : TERM # the ranks get it too, and Slurm kills them as soon as this script ends
"${launcher[@]}" dsgd "${command[@]}" &
job=$!
trap 'while kill -USR1 "$job" 2>/dev/null; do sleep 10; done &' USR1 # repeated: ranks that are starting may miss it
while kill -0 "$job" 2>/dev/null; do wait "$job"; done # every trapped signal ends a wait
wait "$job"
status=$?

case $status in
  0 | 2 | 3 | 4) exit "$status" ;; # finished, bad input, out of budget, diverged
esac
if [ "$(job_field State)" != RUNNING ]; then
  say "Slurm is ending this job, and requeues it unless it was cancelled or timed out"
elif [ "$(last_step)" -gt "$from_step" ] || [[ $(job_field PreemptTime) = [0-9]* ]]; then
  say "status $status at step $(last_step); requeueing"
  scontrol requeue "$this_job"
else
  say "status $status, and no step beyond $from_step; not requeueing. If time ran out while starting, raise --time"
fi
exit "$status"
