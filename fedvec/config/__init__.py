from fedvec.config.schema import *
