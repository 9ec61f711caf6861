"""Small model-labelled data sets, one a task, for trying headzoo without data of your own."""
