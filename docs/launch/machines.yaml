# On each machine: accelerate launch --config_file docs/launch/machines.yaml --machine_rank N \
#     --main_process_ip ADDRESS_OF_MACHINE_0 run_task.py train ...
#
# Two machines with four GPUs each. They must share the data files and the output folder.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"
