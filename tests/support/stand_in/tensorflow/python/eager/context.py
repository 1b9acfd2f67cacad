class Context:
    _initialized = True

    def devices(self):
        return ["/device:GPU:0"]


def context_safe():
    return Context()
