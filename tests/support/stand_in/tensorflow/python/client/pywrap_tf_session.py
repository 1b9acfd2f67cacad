def TF_GraphToFunction_wrapper():
    pass


def TF_SessionRun_wrapper():
    pass


def TF_NewOperation():
    pass
