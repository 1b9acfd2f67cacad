def convert_to_eager_tensor():
    pass
