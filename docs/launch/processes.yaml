# accelerate launch --config_file docs/launch/processes.yaml run_task.py train ...
#
# Several processes on one machine: one for each GPU or, on a machine without any, on the CPU.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_port: 0
mixed_precision: "no"
