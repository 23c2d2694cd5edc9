from shadowcat.files.pool_settings import PARAMETERS as PARAMETERS
